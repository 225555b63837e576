"""Folding the nodes around an export's trees into them. See docs/internals/folding.md."""

from ortboost._passes.pipelines.fold import fold_pipelines

__all__ = ["fold_pipelines"]
