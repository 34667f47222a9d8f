"""Runs in each interpreter below `omni-pack test`, before the tests."""

import importlib.machinery
import importlib.util
import os
import sys

from omni_pack_test.importer import install_finders

install_finders()

# This module shadows the interpreter's own.
_search_path = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
_spec = importlib.machinery.PathFinder.find_spec("sitecustomize", _search_path)
if _spec and _spec.loader:
    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))
