#!/usr/bin/env bash
# Runs the tests on the Windows build of Python, under Wine:  tests/wine.sh SCRATCH_FOLDER [PYTEST_ARGUMENTS...]
# Needs uv, micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32. Use the same folder again to save time.
set -euo pipefail

scratch=$(realpath -m "${1:?usage: tests/wine.sh SCRATCH_FOLDER [PYTEST_ARGUMENTS...]}")
shift
cd "$(dirname "$0")/.."
mkdir -p "$scratch/home"

# Python 3.12 calls functions that Wine 8 lacks.
if [ ! -e "$scratch/py/python.exe" ]; then
    micromamba create -q -y -p "$scratch/py" --platform win-64 --override-channels -c conda-forge python=3.11
fi
uv build -q --wheel --clear -o "$scratch/dist"
uv pip install -q --python-version 3.11 --python-platform x86_64-pc-windows-msvc --only-binary :all: \
    --target "$scratch/py/Lib/site-packages" -r pyproject.toml --group dev pip

py="Z:${scratch//\//\\}\\py"
export HOME="$scratch/home" CLAUDE_CONFIG_DIR='C:\scratch\.claude' CODEX_HOME='C:\scratch\.codex'
unset OPENCODE_DB XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME
export WINEPREFIX="$scratch/prefix" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' WINEPATH="$py;$py\\Library\\bin"
export LANG=C.UTF-8

# Python starts under Wine only if all three streams are pipes.
windows() { echo | wine "$@" 2>&1 | cat; }

# Wheels written in Rust need ProcessPrng, which Wine 8 lacks.
prng="$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
if [ ! -e "$prng" ]; then
    wineboot -i
    wine winecfg -v win10
    x86_64-w64-mingw32-gcc -shared -o "$prng" -x c - -ladvapi32 <<'END'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE p, SIZE_T n) { return SystemFunction036(p, (ULONG)n); }
END
fi

# Only a pip that runs on Windows writes tokwatch.exe.
rm -rf "$scratch"/py/Lib/site-packages/tokwatch*
windows "$py\\python.exe" -m pip install -q --no-warn-script-location --no-index --no-deps "$scratch"/dist/*.whl
# Some tests look at their parent process, so cmd is there to be one.
windows cmd /c python -m pytest -p no:cacheprovider "$@"
