"""Clusters of one block, which is all that a Radeon has: no block can reach another's LDS."""

from translator.errors import Gap, UntranslatableError
from translator.llvm.types import I32
from translator.llvm.values import Value, constant, i1, i32
from translator.lower.emitter import Emitter
from translator.lower.sync.barriers import barrier
from translator.lower.sync.mbarriers import complete_bytes
from translator.ptx.dispatch import Family, having
from translator.ptx.opcodes import WHY_NO_CLUSTERS, Opcode
from translator.ptx.program import Function

lowers = Family()

_RESPONSE_BYTES = 16


def gaps_of_cluster(kernel: Function) -> list[Gap]:
    if kernel.cluster_blocks == 1:
        return []
    if kernel.cluster_blocks is None:
        directive, blocks = ".explicitcluster", "the launch chooses the size of a cluster, whose blocks"
    else:
        directive, blocks = ".reqnctapercluster", f"the {kernel.cluster_blocks} blocks of a cluster"
    return [Gap(kernel.position.line, directive, f"{blocks} may use each other's shared memory, and {WHY_NO_CLUSTERS}")]


@lowers("mapa")
def map_address(ir: Emitter, op: Opcode, address: Value, rank: Value) -> Value:
    if rank.known:
        raise UntranslatableError(f"the shared memory of block {rank.known} is out of reach: {WHY_NO_CLUSTERS}")
    if rank.known is None:
        ir.trap_if(ir.icmp("ne", rank, 0))
    return address


@lowers("getctarank")
def rank_of_address(ir: Emitter, op: Opcode, _address: Value) -> Value:
    return i32(0)


@lowers("barrier", when=having("cluster"))
def cluster_barrier(ir: Emitter, op: Opcode) -> None:
    """A warp that waits has arrived, so the wait alone is the block's barrier."""
    if "wait" in op:
        barrier(ir, op)


@lowers("clusterlaunchcontrol", when=having("try_cancel"))
def try_to_cancel(ir: Emitter, op: Opcode, response: Value, mbarrier: Value) -> None:
    """A request may always fail, and then every block is launched and does its own work."""
    ir.store(constant(I32.times(4), 0), response, _RESPONSE_BYTES)
    complete_bytes(ir, mbarrier, i32(_RESPONSE_BYTES))


@lowers("clusterlaunchcontrol")
def query_response(ir: Emitter, op: Opcode, _response: Value) -> Value | list[Value]:
    """PTX leaves the block undefined if none was cancelled."""
    if "is_canceled" in op:
        return i1(False)
    return [i32(0)] * 4 if "v4" in op else i32(0)


@lowers("griddepcontrol")
def await_other_grids(ir: Emitter, op: Opcode) -> None:
    ir.comment("a kernel starts only when the one before it has ended")
