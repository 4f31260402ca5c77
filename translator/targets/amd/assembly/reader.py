"""All that the rest asks of AMD's assembly, in one place."""

from translator.targets.amd.assembly.dataflow import flow_of_assembly, registers_in
from translator.targets.amd.assembly.difference import changes_between
from translator.targets.amd.assembly.isa import Unit, class_of
from translator.targets.amd.assembly.listing import is_spill, list_assembly
from translator.targets.amd.assembly.liveness import count_live_vgprs
from translator.targets.amd.assembly.meanings import take_apart
from translator.targets.interface import AssemblyReader

READER = AssemblyReader(
    lines=list_assembly,
    flow=flow_of_assembly,
    live_registers=count_live_vgprs,
    registers_in=registers_in,
    classes=tuple(Unit),
    class_of=class_of,
    is_spill=is_spill,
    take_apart=take_apart,
    changes_between=changes_between,
)
