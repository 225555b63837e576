"""Two rules for `lint-imports` that hold for every package, present or future."""

import graphlib
from abc import abstractmethod
from collections.abc import Iterator

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class _Rule(Contract):
    @abstractmethod
    def breaches(self, imports: dict[str, set[str]]) -> Iterator[str]:
        """Describe each breach, given the modules that each module imports."""

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
        breaches = sorted(self.breaches(imports))
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for breach in check.metadata["breaches"]:
            output.print_error(breach)


class NoCircles(_Rule):
    """No module imports itself by way of others, not even from inside a function."""

    def breaches(self, imports: dict[str, set[str]]) -> Iterator[str]:
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            yield " imports ".join(reversed(error.args[1]))


class PrivateModules(_Rule):
    """Only modules inside the package `a.b` import `a.b._c`, or anything below that."""

    def breaches(self, imports: dict[str, set[str]]) -> Iterator[str]:
        for importer, modules in imports.items():
            for module in modules:
                owner, is_private, _ = module.rpartition("._")
                if is_private and not f"{importer}.".startswith(f"{owner}."):
                    yield f"{importer} imports {module}, which is private to {owner}"
