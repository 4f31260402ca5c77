"""The modules of a dump as a cache knows them: by their bytes, however often the program loaded them."""

from collections import defaultdict
from dataclasses import dataclass

from translator.api.catalogue import Catalogue
from translator.api.jobs import Job
from translator.containers.files import Member
from translator.containers.traces import Traced, total_of, traced_beside
from translator.containers.zluda_cache import hash_of
from translator.containers.zluda_choice import passed_over_by_zluda
from translator.errors import InputError, NoPtxError
from translator.source import blaming


@dataclass(frozen=True)
class Dumped:
    """One text of PTX. The same code will serve all its copies, so it must be right for the launches of each."""

    member: Member
    paths: tuple[str, ...]
    #: `--module` does not leave it out.
    is_wanted: bool
    #: ZLUDA is not known to take another module of its fatbin.
    is_compiled: bool

    @property
    def ptx(self) -> bytes:
        return _ptx_of(self.member)

    def traced(self, kernel: str) -> Traced | None:
        return total_of(traced_beside(path, kernel) for path in self.paths)


def read_dump(catalogue: Catalogue, job: Job) -> tuple[list[Dumped], list[InputError]]:
    """All the modules, since those that are not wanted bear on the others, and why some that are cannot be read."""
    chosen = list(catalogue.members())
    wanted = {member.name for member in chosen if isinstance(member, Member)}
    errors = [error for error in chosen if isinstance(error, InputError) and not isinstance(error, NoPtxError)]
    members = [member for member in catalogue.widened().members() if isinstance(member, Member)]
    copies = defaultdict[str, list[Member]](list)
    for member in members:
        job.tell("listing")
        try:
            copies[hash_of(_ptx_of(member))].append(member)
        except InputError as error:
            if member.name in wanted:
                errors.append(error)
    passed_over = passed_over_by_zluda(members)
    modules = [
        Dumped(
            next((member for member in same if member.name in wanted), same[0]),
            tuple(member.path for member in same),
            is_wanted=any(member.name in wanted for member in same),
            is_compiled=any(member.name not in passed_over for member in same),
        )
        for same in copies.values()
    ]
    return modules, errors


def _ptx_of(member: Member) -> bytes:
    with blaming(member.name):
        return member.unpack().rstrip(b"\0")
