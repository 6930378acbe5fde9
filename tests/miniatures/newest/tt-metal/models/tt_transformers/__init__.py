"""The only file under the old name. Each module below it is the one of that name in ttt_compat."""

import importlib.util
import sys

__path__ = []


def _new_name(name):
    return name.replace(__name__, "models.ttt_compat", 1)


class _Aliases:
    def find_spec(self, name, *_):
        if name.startswith(f"{__name__}.") and importlib.util.find_spec(_new_name(name)):
            return importlib.util.spec_from_loader(name, self)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        sys.modules[module.__name__] = importlib.import_module(_new_name(module.__name__))


sys.meta_path.insert(0, _Aliases())
