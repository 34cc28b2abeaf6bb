#!/bin/bash
# Finds expressions whose operands each add to a formula or to a kernel's arguments. C leaves their order open, and
# gcc takes it differently on x86 and on Arm, so an engine built on one would lack its kernels on the other.
# usage: tools/check-order.sh CLANG_QUERY BUILD_FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."

builder='recordDecl(hasAnyName("hone_terms", "hone_lowering", "hone_writer"))'
changes="hasType(pointsTo(qualType(unless(isConstQualified()), hasCanonicalType(hasDeclaration($builder)))))"
harmless='hasAnyName("hone_write_string", "hone_code_float", "hone_blocks_for", "hone_result_pixels")'
found=$("$1" -p "$2" \
    -c 'set bind-root false' \
    -c "let adds callExpr(callee(functionDecl(hasAnyParameter($changes), unless($harmless))))" \
    -c 'let adding expr(anyOf(adds, hasDescendant(adds)))' \
    -c 'let unordered expr(anyOf(callExpr(), binaryOperator(unless(hasAnyOperatorName("&&", "||", ",")))))' \
    -c 'let another expr(adding, unless(equalsBoundNode("one"))).bind("another")' \
    -c 'match expr(unordered, has(adding.bind("one")), has(another))' \
    src/plan/*.c src/cuda/*.c)
[ "${found//$'\n'/}" != "0 matches." ] || exit 0
echo "$found"
echo "Give one of each pair a statement of its own."
exit 1
