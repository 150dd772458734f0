import torch

import tensor_tuned

net = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(2)).eval()
x = torch.randn(1, 3, 64, 64)
torch.onnx.export(net, (x,), "net.onnx", input_names=["x"])
tensor_tuned.tune("net.onnx", trials=100)
session = tensor_tuned.Session(tensor_tuned.compile("net.onnx", "net.so"))
[y] = session.run(None, {"x": x.numpy()})
print("off by", abs(y - net(x).detach().numpy()).max())
