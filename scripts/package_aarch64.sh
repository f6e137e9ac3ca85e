#!/usr/bin/env bash
# Makes BUILD/package, to be copied to an Arm machine, and BUILD/emulated/bin, which runs its programs here:
#   scripts/package_aarch64.sh BUILD
set -euo pipefail

build=$(realpath "$1")
package=$build/package
sysroot=$(realpath "$(dirname "$0")/../.deps/aarch64")
# The C and C++ libraries of the cross-compiler, and none of ours, stand in for the other machine.
bare_system=/usr/aarch64-linux-gnu

rm -rf "$package" "$build/emulated"
cmake --install "$build" --prefix "$package" >/dev/null

# Copies the libraries that FILE needs, and theirs, but not those that every system has.
carry_needs_of() {
  local name
  for name in $(aarch64-linux-gnu-objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }'); do
    [[ ! $name =~ ^(ld-linux-aarch64|libc|libm|libgcc_s|libstdc\+\+)\.so && ! -e $package/lib/$name ]] || continue
    cp "$(find "$sysroot" -name "$name" -print -quit)" "$package/lib"
    carry_needs_of "$package/lib/$name"
  done
}
for file in "$package"/bin/* "$package/lib/libcamshaft.so"; do carry_needs_of "$file"; done

licences=$package/share/doc/camshaft/third-party
for notice in "$sysroot"/usr/share/doc/*/copyright; do
  install -D -m 644 "$notice" "$licences/$(basename "$(dirname "$notice")").txt"
done
cp -rL /usr/share/common-licenses "$licences"

mkdir -p "$build/emulated/bin"
for program in "$package"/bin/*; do
  emulated=$build/emulated/bin/$(basename "$program")
  # An Orin's cores are Armv8.2, as this one is.
  printf '#!/usr/bin/env bash\nexec qemu-aarch64 -cpu cortex-a76 -L %q %q "$@"\n' "$bare_system" "$program" >"$emulated"
  chmod +x "$emulated"
done
