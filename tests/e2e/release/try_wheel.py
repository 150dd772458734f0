"""Uses an installed wheel as a user would, in the working directory. scripts/check-roots runs this.

It is for a root that is thrown away: it adds a certificate authority to the system.
"""

import ctypes
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser
from PIL import Image

import tensor_tuned
import tensor_tuned.onnxruntime

PREFIX = Path(sys.prefix)
PROGRAMS = ["tuned", "tensor-tuned", "apply-best", "tuned-cache", "tuned-runner"]
GLIBC = r"(linux-vdso|ld-linux-x86-64|libc|libm|libdl|librt|libpthread|libresolv|libutil)\.so\.\d+"
RANDOM = np.random.default_rng(0)
FEED = {"x": RANDOM.random((1, 3, 32, 32), np.float32)}
MODEL = """<ir_version: 8, opset_import: ["": 17]>
network (float[1, 3, 32, 32] x) => (float[1, 32, 28, 28] y) {
    a = Conv(x, w)
    b = Relu(a)
    y = Conv(b, v)
}"""


def call(command, status=0):
    done = subprocess.run(command.split(), capture_output=True, text=True, timeout=600)
    assert done.returncode == status, f"{command}: status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


@contextmanager
def in_background(command):
    with subprocess.Popen(command.split()) as process:
        try:
            yield
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0, f"{command}: status {process.returncode}"


def save_model():
    model = parser.parse_model(MODEL)
    for name, shape in {"w": (32, 3, 3, 3), "v": (32, 32, 3, 3)}.items():
        weights = RANDOM.standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, "model.onnx")


def check_output(y, tolerance=1e-4):
    [expected] = onnxruntime.InferenceSession("model.onnx").run(None, FEED)
    assert abs(y - expected).max() < tolerance * abs(expected).max()


def try_programs():
    assert not any(map(shutil.which, ["cc", "gcc", "clang", "as", "ld", "ld.lld", "ar"]))
    for program in PROGRAMS:
        assert shutil.which(program) == str(PREFIX / "bin" / program)
        call(f"{program} --version")
        call(f"{program} --no-such-option", status=2)
    assert (PREFIX / "share/cmake/TensorTuned/TensorTunedConfig.cmake").exists()


def try_needing_only_glibc():
    for binary in [*map(shutil.which, PROGRAMS), *PREFIX.glob("libexec/tensor-tuned/*")]:
        for line in call(f"ldd {binary}").splitlines():
            assert f"=> {PREFIX}/" in line or re.search(f"{GLIBC}|statically linked", line), (binary, line)


def try_commands():
    call("tuned model.onnx --trials 40")
    for library in "model.so", "model.a":
        call(f"apply-best model.onnx --require-tuned -o {library}")
    assert Path("model.a").read_bytes().startswith(b"!<arch>")
    np.save("x.npy", FEED["x"])
    call("tuned run model.so --input x=x.npy --output-dir results")
    check_output(np.load("results/y.npy"))
    call("tuned report -o report.html")
    assert "Chart.js" in Path("report.html").read_text()


def try_arm():
    call("apply-best model.onnx --target llvm-neon -o arm.so")
    elf_machine_aarch64 = 183
    assert Path("arm.so").read_bytes()[18] == elf_machine_aarch64


def try_python_without_a_path():
    path, os.environ["PATH"] = os.environ["PATH"], ""
    tensor_tuned.tune("model.onnx", trials=4, db="python.db", quiet=True)
    library = tensor_tuned.compile("model.onnx", "python.so", db="python.db")
    check_output(*tensor_tuned.Session(library).run(None, FEED))
    check_output(*tensor_tuned.InferenceSession("model.onnx").run(None, FEED))
    os.environ["PATH"] = path


def try_quantising():
    for kind in "jpg", "png":
        Path(kind).mkdir()
        for number in range(8):
            Image.fromarray(RANDOM.integers(0, 256, (32, 32, 3), np.uint8)).save(f"{kind}/{number}.{kind}")
        Path("config.json").write_text(json.dumps({"path": kind, "normal": 1 / 255}))
        call(f"tuned quantize model.onnx {kind}.onnx config.json")
        check_output(*tensor_tuned.InferenceSession(f"{kind}.onnx").run(None, FEED), tolerance=0.2)


def try_provider():
    tensor_tuned.onnxruntime.register()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provider = tensor_tuned.onnxruntime.PROVIDER
    session = onnxruntime.InferenceSession("model.onnx", options, providers=[provider])
    assert session.get_providers()[0] == provider
    check_output(*session.run(None, FEED))

    plugin = ctypes.CDLL(tensor_tuned.onnxruntime.library_path())
    assert not any(hasattr(plugin, name) for name in ["g_free", "cJSON_Parse", "protobuf_c_version", "XXH64"])


def wait_for_listener(port):
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)


def try_service():
    os.environ["TUNED_TOKEN"] = secrets.token_hex(32)
    call(
        "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=tuned -addext subjectAltName=IP:127.0.0.1 "
        "-keyout key.pem -out cert.pem"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = f"--server https://127.0.0.1:{port}"
    tls = "--tls-cert cert.pem --tls-key key.pem"
    with in_background(f"tensor-tuned serve --listen 127.0.0.1:{port} --db daemon.db --no-local {tls}"):
        wait_for_listener(port)
        assert "authority that signed it" in call(f"tuned status {server}", status=1)
        shutil.copy("cert.pem", "/usr/local/share/ca-certificates/tuned.crt")
        call("/usr/sbin/update-ca-certificates --fresh")

        with in_background(f"tuned-runner {server} --name remote"):
            call(f"tuned submit model.onnx {server} --trials 8 --follow")
            assert "remote" in call(f"tuned status {server} --runners")
        call(f"tuned pull {server} -o pulled.db")
    call("apply-best model.onnx --db pulled.db --require-tuned -o pulled.so")
    check_output(*tensor_tuned.Session("pulled.so").run(None, FEED))


if __name__ == "__main__":
    save_model()
    for step in [function for name, function in globals().items() if name.startswith("try_")]:
        step()
        print(f"{step.__name__}: passed", flush=True)
