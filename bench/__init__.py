"""The benchmarks, which bench/run starts. There is a package for each role:

speed        how fast the generated libraries are, beside other inference engines ("peers")
traffic      the same for models whose sizes stay open, on a mix of requests
drop_in      the same inside ONNX Runtime, PyTorch and their clients, and how soon they start
conformance  whether they compute the right results
search       studies of the search itself
service      the tuning service's trial rate, and its behaviour under load
shared       what several of these need

A package imports only itself and `shared`, which `.ci/run includes` checks. te/ holds single kernels to tune.
"""
