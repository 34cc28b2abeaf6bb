#!/bin/bash
# Runs every formatter and linter, and fails at the end if any did.
# usage: tools/lint.sh BUILD_FOLDER JOBS
set -uo pipefail
cd "$(dirname "$0")/.." || exit
build=$1
jobs=$2
failed=()

check() {
    echo "== $1"
    "${@:2}" || failed+=("$1")
}

# Versions disagree in small ways, and the source follows 14.
clang_tool() {
    command -v "$1-14" || echo "$1"
}

sources() {
    find include src video cli python examples fuzz tests -regextype posix-extended -regex ".*\.($1)" -print0
}

format_c() {
    sources 'c|h|cu|cuh' | xargs -0 "$(clang_tool clang-format)" --dry-run --Werror
}

# The lines dropped are counts of warnings in system headers, which are not shown.
tidy_c() {
    sources c | xargs -0 -n 1 -P "$jobs" "$(clang_tool clang-tidy)" --quiet -p "$build" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

check clang-format format_c
check "ruff format" .venv/bin/ruff format --check .
check "ruff check" .venv/bin/ruff check .
check mypy .venv/bin/mypy
check "order of operands" tools/check-order.sh "$(clang_tool clang-query)" "$build"
check clang-tidy tidy_c

if [ ${#failed[@]} -gt 0 ]; then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
