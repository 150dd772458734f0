"""What `meson install` leaves, and the Debian packages' lists of it."""

import re
import shlex

import pytest

from programs import EXAMPLES, PROGRAMS, need

ROOT = EXAMPLES.parent
# Where Debian's own `tuned` keeps things.
TAKEN = r"sbin/|etc/tuned|(lib|share|doc)/tuned(/|$)|tuned\.(8|service)|tuned-adm|packages/tuned/"


def test_installed_programs_tune_apply_and_report(cli, installed, matmul):
    script = f"tensor-tuned {matmul} --trials 4 && apply-best {matmul} --require-tuned -o m.so"
    cli.call("sh", "-c", f"{script} && tuned-runner bench m.so --runs 1 && tuned report -o r.html")
    assert "t2[i0, i1] +=" in (cli.folder / "r.html").read_text()
    for program in PROGRAMS:
        version = cli.call(installed / "bin" / program, "--version").stdout.split()[1]
        assert (ROOT / "debian/changelog").read_text().startswith(f"tensor-tuned ({version})")


def test_each_file_is_in_one_package_and_clear_of_debians_tuned(prefix):
    lists = [line for path in ROOT.glob("debian/*.install") for line in path.read_text().split()]
    files = [f"usr/{path.relative_to(prefix)}" for path in prefix.rglob("*") if not path.is_dir()]
    files = [file for file in files if "onnxruntime.so" not in file]  # Debian has no headers to build it with
    assert len(files) > 30
    for file in files:
        assert sum(f"{file}/".startswith(f"{line}/") for line in lists) == 1, file
        assert not re.search(TAKEN, file.replace("tensor-tuned", "ours"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_man_page_has_every_option_and_no_warning(cli, prefix, program):
    need("groff")
    page = prefix / f"share/man/man1/{program}.1"
    shown = cli.call("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page)
    assert shown.stderr == ""
    options = set(re.findall(r"--[a-z-]+", cli.call(program, "--help").stdout)) - {"--help"}
    assert options <= set(re.findall(r"--[a-z-]+", shown.stdout))
    assert "Examples" in shown.stdout


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("tuned q", ["quantize"]),
        ("tuned m", ["matmul.te"]),
        ("tensor-tuned db p", ["prune"]),
        ("tuned db prune --k", ["--keep"]),
        ("tuned matmul.te --tri", ["--trials"]),
        ("tuned tasks matmul.te --as l", ["loops", "llvm"]),
        ("apply-best matmul.te --target llvm-avx", ["llvm-avx512", "llvm-avx2"]),
        ("tuned-runner bench x.so --pro", ["--profile"]),
    ],
)
def test_completion(cli, installed, matmul, line, offers):
    program = line.split()[0]
    script = f"""
        . /usr/share/bash-completion/bash_completion
        . {shlex.quote(f"{installed}/share/bash-completion/completions/{program}")}
        compopt() {{ :; }}
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        $(complete -p {program} | cut -d' ' -f3) {program}
        echo "${{COMPREPLY[@]}}"
    """
    assert cli.call("bash", "-c", script).stdout.split() == offers
