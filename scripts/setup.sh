#!/usr/bin/env bash
# Installs what a task needs and this machine lacks:  scripts/setup.sh build|test|sanitize|browser|format|lint|bench|models|ultralytics|serve|video|footage|wheel|aarch64
#
# System packages come from apt; with neither root nor sudo, they are unpacked into .deps instead. Python packages
# and NVRTC come from PyPI, into .venv. With no network, whatever is already on the machine will do.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

mapfile -t LIBRARIES < <(awk '!/^#/ { print $1 }' cmake/libraries.txt)
BUILD_PACKAGES=(g++ cmake ninja-build libdnnl-dev "${LIBRARIES[@]}")
TEST_PACKAGES=(libgtest-dev libgmock-dev pkg-config python3-dev)
GSTREAMER_PACKAGES=(pkg-config libgstreamer-plugins-base1.0-dev gstreamer1.0-tools gstreamer1.0-plugins-base
  gstreamer1.0-plugins-good)
CODEC_PACKAGES=(gstreamer1.0-libav gstreamer1.0-plugins-ugly)  # H.264 and its like, which the quick tests do without.
PYTHON_PACKAGES=(python3 python3-venv)
OPTIONAL_PACKAGES='iproute2|ccache|libdnnl-dev|pkg-config|python3-venv|.*gstreamer.*'
# A GPU gets the newest NVRTC that its driver can use. The tests add the oldest that Camshaft supports.
declare -A GPU_NVRTC=([12]=nvidia-cuda-nvrtc-cu12==12.9.86 [13]=nvidia-cuda-nvrtc==13.0.88)
declare -A TEST_NVRTC=([12]=nvidia-cuda-nvrtc-cu12==12.2.140 [12_9]=${GPU_NVRTC[12]} [13]=${GPU_NVRTC[13]})

say() { echo "setup: $*" >&2; }
fail() { say "$@"; exit 1; }
has_program() { command -v "$1" >/dev/null; }

has_header() {
  local prefixes prefix
  IFS=: read -ra prefixes <<<"/usr:/usr/local:${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do [[ -e $prefix/include/$1 ]] && return; done
  return 1
}

has_element() { has_program gst-inspect-1.0 && gst-inspect-1.0 --exists "$1"; }

# Looks for what a package provides, so that a copy from any other source counts too.
is_present() {
  local header
  header=$(awk -v package="$1" '$1 == package { print $2 }' cmake/libraries.txt)
  case $1 in
    g++) has_program c++ || has_program "${CXX:-g++}" ;;
    g++-aarch64-linux-gnu) has_program aarch64-linux-gnu-g++ ;;
    qemu-user) has_program qemu-aarch64 ;;
    iproute2) PATH=$PATH:/usr/sbin:/sbin has_program ip ;;
    ninja-build) has_program ninja ;;
    libdnnl-dev) has_header dnnl.hpp ;;
    libgtest-dev) has_header gtest/gtest.h ;;
    libgmock-dev) has_header gmock/gmock.h ;;
    libgstreamer-plugins-base1.0-dev) has_header gstreamer-1.0/gst/video/video.h ;;
    gstreamer1.0-tools) has_program gst-launch-1.0 ;;
    gstreamer1.0-plugins-base) has_element decodebin ;;
    gstreamer1.0-plugins-good) has_element qtdemux ;;
    gstreamer1.0-plugins-ugly) has_element x264enc ;;
    gstreamer1.0-libav) has_element avdec_h264 ;;
    libomp-19-dev) compgen -G '/usr/lib/llvm-19/lib/clang/*/include/omp.h' >/dev/null ;;
    libclang-rt-19-dev) compgen -G '/usr/lib/llvm-19/lib/clang/*/lib/linux/libclang_rt.fuzzer-*' >/dev/null ;;
    llvm-19) has_program llvm-symbolizer-19 ;;
    python3-dev) [[ -e $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)/Python.h ]] ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    *) if [[ -n $header ]]; then has_header "$header"; else has_program "$1"; fi ;;
  esac
}

missing_among() {
  local package
  for package; do is_present "$package" || printf '%s ' "$package"; done
}

# without PATTERN PACKAGE...
without() {
  local package
  for package in "${@:2}"; do [[ $package =~ ^($1)$ ]] || printf '%s ' "$package"; done
}

install_for_everyone() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update || true  # One unreachable source should not stop the others.
  "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
}

# A development package links to its library, which stays outside .deps if the system has it already.
link_system_libraries() {
  local folder link library
  folder=usr/lib/$(uname -m)-linux-gnu
  for link in .deps/"$folder"/*.so; do
    [[ -L $link && ! -e $link ]] || continue
    for library in "/$folder/$(basename "$link")".*; do
      [[ ! -e $library ]] || ln -sf "$library" ".deps/$folder/"
    done
  done
}

# unpack FOLDER PACKAGE...  It leaves the system's own lists and packages alone. APT_OPTIONS go to apt.
unpack() {
  local folder=$1 state=$PWD/.deps/apt archive
  local apt=(apt-get -qq -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o Debug::NoLocking=1)
  apt+=("${APT_OPTIONS[@]}")
  rm -rf "$state"
  mkdir -p "$state"/{lists,archives}/partial
  "${apt[@]}" update 2>/dev/null || true
  "${apt[@]}" install --yes --no-install-recommends --download-only "${@:2}" || return
  for archive in "$state"/archives/*.deb; do dpkg --extract "$archive" "$folder" || return; done
  rm -r "$state"
}

unpack_in_project() {
  unpack .deps "$@" || return
  link_system_libraries
  source scripts/environment.sh
}

# The libraries that cmake/aarch64.cmake compiles against, and qemu runs with.
provide_aarch64_libraries() {
  local root=$PWD/.deps/aarch64 link
  local APT_OPTIONS=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Status=/dev/null)
  if [[ $(cat "$root/installed.txt" 2>/dev/null) == "$*" ]]; then return; fi
  say "unpacking into .deps/aarch64: $*"
  unpack "$root" "$@" || fail "apt's sources must serve arm64 packages: docs/install.md says how"
  # An absolute link would lead to this machine's own library.
  find "$root" -type l -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
  echo "$*" >"$root/installed.txt"
}

can_use_sudo() { has_program sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }

install_packages() {
  local missing
  read -ra missing <<<"$(missing_among "$@")"
  ((${#missing[@]})) || return 0
  if ! has_program apt-get; then
    say "this system has no apt; the names below are Debian's"
  elif ((EUID == 0)) || can_use_sudo; then
    say "installing ${missing[*]}"
    install_for_everyone "${missing[@]}" || true
  else
    # Compilers, Python and GStreamer look for their parts under /usr, so only the rest works from another folder.
    read -ra missing <<<"$(without 'g\+\+.*|python3.*|.*clang.*|libomp.*|llvm.*|.*gstreamer.*' "${missing[@]}")"
    if ((${#missing[@]})); then
      say "with neither root nor sudo, unpacking into .deps: ${missing[*]}"
      unpack_in_project "${missing[@]}" || true
    fi
  fi
  read -ra missing <<<"$(missing_among "$@")"
  ((${#missing[@]})) || return 0
  if [[ -n $(without "$OPTIONAL_PACKAGES" "${missing[@]}") ]]; then
    fail "some packages could not be installed. As root, run: apt-get install ${missing[*]}"
  fi
  say "going on without ${missing[*]}"
}

# pip_install ENVIRONMENT ARGUMENT...  A failure leaves no empty environment to hide the system's Python.
pip_install() {
  local environment=$1 is_new=false
  shift
  [[ -x $environment/bin/pip ]] || is_new=true
  if { ! $is_new || python3 -m venv "$environment"; } &&
    "$environment/bin/python3" -m pip install --quiet --disable-pip-version-check --retries 2 "$@"; then
    return
  fi
  if $is_new; then rm -rf "${environment:?}"/{bin,include,lib,lib64,pyvenv.cfg}; fi
  return 1
}

# install_requirements ENVIRONMENT FILE MODULES
install_requirements() {
  local environment=$1 requirements=$2 modules=$3
  if cmp -s "$requirements" "$environment/installed.txt"; then return; fi
  install_packages "${PYTHON_PACKAGES[@]}"
  say "installing $requirements into $environment"
  if pip_install "$environment" --requirement "$requirements"; then
    cp "$requirements" "$environment/installed.txt"
  elif PATH=$PWD/$environment/bin:$PATH python3 -c "import $modules" 2>/dev/null; then
    say "that failed, so going on with the versions that Python already has"
  else
    fail "$requirements could not be installed. It needs Python 3.11 or later with venv, and a way to PyPI."
  fi
}

system_has_nvrtc() {
  [[ -n ${CAMSHAFT_NVRTC:-} ]] || compgen -G "${CUDA_HOME:-/usr/local/cuda}/lib64/libnvrtc.so.1[23]" >/dev/null ||
    grep -q 'libnvrtc\.so\.1[23] ' <<<"$(PATH=$PATH:/sbin ldconfig -p)"
}

# fetch_nvrtc FOLDER REQUIREMENT
fetch_nvrtc() {
  if compgen -G "$1/nvidia/*/lib/libnvrtc.so.*" >/dev/null; then return; fi
  install_packages "${PYTHON_PACKAGES[@]}"
  say "fetching $2 into $1"
  pip_install .venv --no-deps --upgrade --target "$1" "$2"
}

# The newest CUDA that the driver supports, such as 12; nothing where there is no NVIDIA GPU.
driver_cuda_major() {
  { PATH=$PATH:/usr/lib/wsl/lib nvidia-smi 2>/dev/null || true; } | sed -n 's/.*CUDA.* Version: *\([0-9]*\)\..*/\1/p'
}

# The camshaft program searches .venv/nvrtc by itself.
provide_nvrtc_for_gpu() {
  local major
  if [[ -e .venv/nvrtc ]] || system_has_nvrtc; then return; fi
  major=$(driver_cuda_major)
  ((${major:-0} >= 12)) || return 0
  major=$((major > 13 ? 13 : major))
  if fetch_nvrtc .venv/nvrtc-for-gpu "${GPU_NVRTC[$major]}"; then
    ln -sfnr "$(dirname .venv/nvrtc-for-gpu/nvidia/*/lib/libnvrtc.so."$major")" .venv/nvrtc
  else
    say "NVRTC could not be fetched: until it is there, use --device cpu"
  fi
}

# vtest.avi, of people in a street, is one of OpenCV's samples. Only that file is taken from the package.
fetch_footage() {
  [[ ! -e .deps/footage/vtest.avi ]] || return 0
  say "fetching OpenCV's sample video into .deps/footage"
  mkdir -p .deps/footage && cd .deps/footage
  apt-get -qq download opencv-doc 2>/dev/null || fail "apt could not download opencv-doc: run apt-get update first"
  dpkg --fsys-tarfile opencv-doc_*.deb | tar --extract --to-stdout --wildcards '*/vtest.avi' >draft
  mv draft vtest.avi && rm opencv-doc_*.deb
}

case ${1:-} in
  build)
    install_packages "${BUILD_PACKAGES[@]}"
    provide_nvrtc_for_gpu
    ;;
  test)
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" "${GSTREAMER_PACKAGES[@]}"
    install_requirements .venv requirements-dev.txt "nanobind, onnx, onnxruntime, PIL, pytest"
    provide_nvrtc_for_gpu
    for major in "${!TEST_NVRTC[@]}"; do
      fetch_nvrtc ".venv/nvrtc$major" "${TEST_NVRTC[$major]}" || system_has_nvrtc ||
        fail "the CUDA tests need NVRTC, which could not be fetched"
    done
    ;;
  wheel)
    install_packages "${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" python3-dev ccache
    install_requirements .venv/wheel scripts/wheel-requirements.txt "auditwheel, nanobind, scikit_build_core, wheel"
    ;;
  aarch64)
    install_packages cmake ninja-build g++-aarch64-linux-gnu qemu-user
    provide_aarch64_libraries "${LIBRARIES[@]}" libgomp1
    ;;
  video)
    OPTIONAL_PACKAGES=libdnnl-dev
    install_packages "${BUILD_PACKAGES[@]}" "${GSTREAMER_PACKAGES[@]}" "${CODEC_PACKAGES[@]}"
    ;;
  footage) fetch_footage ;;
  sanitize) install_packages clang-19 libclang-rt-19-dev libomp-19-dev llvm-19 ;;
  browser) install_packages chromium ;;
  format)
    install_packages clang-format-19
    install_requirements .venv requirements-dev.txt ruff
    ;;
  lint)
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" clang-format-19 clang-tidy-19 libomp-19-dev
    install_requirements .venv requirements-dev.txt "mypy, nanobind, onnx, PIL, ruff"
    ;;
  bench)
    install_requirements .venv/bench bench/requirements.txt "onnx, onnxruntime, torchvision"
    ;;
  models)
    install_requirements .venv/bench bench/requirements.txt "onnxruntime, timm, transformers"
    install_requirements .venv/bench tests/models/requirements.txt "onnxscript, pytest, skimage, sklearn"
    ;;
  serve)
    install_packages iproute2
    install_requirements .venv/serve tests/serve/requirements.txt "onnxruntime, psutil, pytest, ray.serve, tritonclient"
    ;;
  ultralytics)
    install_requirements .venv/bench bench/requirements.txt "onnxruntime, torchvision"
    install_requirements .venv/bench tests/yolo/requirements.txt "cv2, matplotlib, onnxslim, pytest"
    # Its own requirements name an OpenCV that needs a display's libraries.
    pip_install .venv/bench --no-deps ultralytics==8.4.190 || fail "Ultralytics could not be installed from PyPI"
    ;;
  *) fail "usage: scripts/setup.sh build|test|sanitize|browser|format|lint|bench|models|ultralytics|serve|video|footage|wheel|aarch64" ;;
esac
