"""Lines such as ZLUDA's trace writes in its log."""


def call(function, /, **arguments):
    return f"{function}({', '.join(f'{name}: {value}' for name, value in arguments.items())}) -> CUDA_SUCCESS\n"


def load(number, function="cuModuleLoadData", argument="module", handle=None):
    loading = call(function, **{argument: handle or f"0xa{number}"}, image="0x7")
    return f"{loading}    Saved module to module_{number:04}_01.ptx\n"


def launch(number, threads, shared=0):
    grid = {"gridDimX": 1, "gridDimY": 1, "gridDimZ": 1}
    block = {"blockDimX": threads, "blockDimY": 1, "blockDimZ": 1}
    return call("cuLaunchKernel", f=f"0xf{number}", **grid, **block, sharedMemBytes=shared)


def traced_module(number, threads, shared=0):
    """It is loaded, and its kernel `k` is launched once."""
    function = call("cuModuleGetFunction", hfunc=f"0xf{number}", hmod=f"0xa{number}", name='"k"')
    return load(number) + function + launch(number, threads, shared)
