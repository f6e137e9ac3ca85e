// Lowers a program's peak of memory without changing what any step computes.
#pragma once

#include "plan/program.h"

namespace camshaft::plan {

/// Orders each stage's steps so that little is alive at once, and lets Maps write over what they read last.
void economize(Program& program);

/// Sets each buffer's life and stage from the steps that touch it.
void mark_lives(Program& program);

}  // namespace camshaft::plan
