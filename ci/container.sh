#!/usr/bin/env bash
# A launcher that starts a vendor's image with that vendor's devices:
#
#   launcher: [ci/container.sh, VENDOR, IMAGE]
#
# Options for `docker run` may stand before IMAGE.
set -euo pipefail
shopt -s nullglob

if [ $# -lt 3 ]; then
    echo "usage: container.sh VENDOR [docker run's options] IMAGE COMMAND" >&2
    exit 2
fi
flags=()
devices() { for path in "$@"; do flags+=("--device=$path"); done; }
# Where a driver puts these varies, and Docker would make a folder in place of one that is absent.
from_host() { for path in "$@"; do if [ -e "$path" ]; then flags+=("--volume=$path:$path:ro"); fi; done; }
leases=${KERNREPRO_LEASES:-/tmp/kernrepro-leases}
[ -d "$leases" ] || (umask 0 && mkdir -p "$leases" && chmod 1777 "$leases")

# Waits until one of these device files is in none of our containers, and mounts it. `docker run` inherits the lock.
one_free_device() {
    if [ $# = 0 ]; then
        echo "container.sh found no card: check the driver, and the device mask" >&2
        exit 1
    fi
    while true; do
        for path in "$@"; do
            lock=$leases/${path##*/}.container
            [ -e "$lock" ] || (umask 0 && : >>"$lock")
            exec 9<"$lock"
            if flock --nonblock 9; then
                devices "$path"
                return
            fi
        done
        [ -n "${waiting-}" ] || echo "container.sh waits for one of $*" >&2
        waiting=yes
        sleep 1
    done
}

case $1 in
nvidia) flags+=(--gpus=all) ;;
amd)
    devices /dev/kfd /dev/dri
    flags+=(--group-add=video --security-opt=seccomp=unconfined)
    ;;
hygon)
    devices /dev/kfd /dev/mkfd /dev/dri
    flags+=(--group-add=video --security-opt=seccomp=unconfined)
    from_host /opt/hyhal
    ;;
intel)
    devices /dev/dri
    from_host /dev/dri/by-path
    ;;
metax)
    devices /dev/mxcd /dev/dri
    flags+=(--group-add=video --security-opt=seccomp=unconfined --ulimit=memlock=-1)
    ;;
ascend)
    # A card can be in one container only. Inside it has another number, so the mask stays outside.
    cards=(/dev/davinci[0-9]*)
    if [ -n "${ASCEND_RT_VISIBLE_DEVICES+set}" ]; then
        IFS=', ' read -r -a numbers <<<"$ASCEND_RT_VISIBLE_DEVICES"
        cards=("${numbers[@]/#//dev/davinci}")
    fi
    one_free_device "${cards[@]}"
    devices /dev/davinci_manager /dev/devmm_svm /dev/hisi_hdc
    from_host /usr/local/Ascend/driver /usr/local/dcmi /usr/local/{bin,sbin}/npu-smi /etc/ascend_install.info
    ;;
cambricon)
    devices /dev/cambricon_ctl /dev/cambricon_dev[0-9]* /dev/cambricon_ipcm[0-9]*
    from_host /usr/bin/cnmon
    ;;
mthreads) flags+=(--runtime=mthreads --env=MTHREADS_VISIBLE_DEVICES=all) ;;
iluvatar) flags+=(--runtime=iluvatar --env=IX_VISIBLE_DEVICES=all) ;;
tsingmicro) devices /dev/accel /dev/accel_drv_mgr ;;
kunlunxin) devices /dev/xpuctrl /dev/xpu[0-9]* ;;
sunrise) devices /dev/ptpuctrl /dev/ptpu[0-9]* ;;
enflame) devices /dev/gcuctl /dev/gcu[0-9]* ;;
thead) devices /dev/alixpu /dev/alixpu_ctl /dev/alixpu_sep* /dev/alixpu_ppu[0-9]* ;;
*)
    echo "container.sh knows no device flags for '$1': add them to it" >&2
    exit 2
    ;;
esac
shift

# Other containers get every card. The runner's mask and the host's leases decide which ones it uses.
for mask in {CUDA,HIP,ROCR,MACA,MUSA,MLU,ILUVATAR,TXDA,TANG,TOPS}_VISIBLE_DEVICES ZE_AFFINITY_MASK; do
    if [ -n "${!mask+set}" ]; then flags+=("--env=$mask"); fi
done

exec docker run --rm --interactive --init --entrypoint= --shm-size=8g \
    "--volume=$leases:/tmp/kernrepro-leases" "${flags[@]}" "$@"
