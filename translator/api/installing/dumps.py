"""The modules of a dump as a cache knows them: by their bytes, however often the program loaded them."""

from collections import defaultdict
from dataclasses import dataclass

from translator.api.catalogue import Catalogue
from translator.api.jobs import Job
from translator.containers.files import Member
from translator.containers.traces import Traced, total_of, traced_beside
from translator.containers.zluda_cache import hash_of
from translator.errors import InputError, NoPtxError
from translator.source import blaming


@dataclass(frozen=True)
class Dumped:
    """One text of PTX. The same code will serve all its copies, so it must be right for the launches of each."""

    member: Member
    paths: tuple[str, ...]

    @property
    def ptx(self) -> bytes:
        return _ptx_of(self.member)

    def traced(self, kernel: str) -> Traced | None:
        return total_of(traced_beside(path, kernel) for path in self.paths)


def read_dump(catalogue: Catalogue, job: Job) -> tuple[list[Dumped], list[InputError]]:
    """The modules that are wanted, and why others cannot be read."""
    wanted, errors = _by_hash(catalogue, job)
    everything = _by_hash(Catalogue(catalogue.name), job)[0] if catalogue.is_folder else wanted
    copies = {key: tuple(member.path for member in members) for key, members in everything.items()}
    return [Dumped(members[0], copies[key]) for key, members in wanted.items()], errors


def _by_hash(catalogue: Catalogue, job: Job) -> tuple[dict[str, list[Member]], list[InputError]]:
    found, errors = defaultdict[str, list[Member]](list), list[InputError]()
    for member in catalogue.members():
        job.tell("listing")
        try:
            if isinstance(member, InputError):
                raise member
            found[hash_of(_ptx_of(member))].append(member)
        except NoPtxError:
            continue
        except InputError as error:
            errors.append(error)
    return found, errors


def _ptx_of(member: Member) -> bytes:
    with blaming(member.name):
        return member.unpack().rstrip(b"\0")
