#!/usr/bin/env bash
# The two halves of a nightly run, for any CI. Call it in the root of a checkout.
#
#   nightly.sh run [kernrepro run's options]   run cases, and leave their results in nightly/results
#   nightly.sh publish [FOLDER...]             add results to the history, and write the site and the summary
#
# The history is the branch kernrepro-results of KERNREPRO_HISTORY, a git remote or URL (default: origin).
set -euo pipefail

out=$PWD/nightly
remote=${KERNREPRO_HISTORY:-origin}
branch=refs/heads/kernrepro-results
if [ -x .venv/bin/kernrepro ]; then PATH=$PWD/.venv/bin:$PATH; fi

die() {
    echo "nightly.sh: $*" >&2
    exit 2
}

# A query's exit status is a finding, and its complaints belong in the summary.
section() {
    printf '# %s\n\n' "$1"
    kernrepro "${@:2}" --markdown 2>&1 || true
    echo
}

# GitHub drops a summary of more than 1 MiB.
show_summary() {
    if [ -n "${GITHUB_STEP_SUMMARY:-}" ]; then head -c 1000000 "$out/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
}

run() {
    local status=0
    # A runner that keeps its folder must not hand in last night's results again.
    rm -rf "$out/results" "$out/junit.xml"
    kernrepro run --results "$out/results" --junitxml "$out/junit.xml" "$@" || status=$?
    section "This job" status --results "$out/results" >"$out/summary.md"
    show_summary
    return $status
}

# Fills nightly/history. Sets `parent` to the branch's commit, or to nothing on the first night.
fetch_history() {
    local listed
    listed=$(git ls-remote "$remote" $branch) || die "the history cannot be read: check KERNREPRO_HISTORY and its credentials"
    parent=
    rm -rf "$out/history"
    mkdir "$out/history"
    if [ -n "$listed" ]; then
        git fetch --quiet --no-tags "$remote" $branch
        parent=$(git rev-parse FETCH_HEAD)
        git -C "$(git rev-parse --show-toplevel)" archive "$parent" | tar -x -C "$out/history"
    fi
}

# Commits nightly/history through an index of its own, so the checkout is left as it is. Never forces.
push_history() (
    GIT_DIR=$(git rev-parse --absolute-git-dir)
    export GIT_DIR GIT_INDEX_FILE=$out/index
    rm -f "$GIT_INDEX_FILE"
    git -C "$out/history" --work-tree=. add --force -- . ':!.cache' && tree=$(git write-tree) || return
    if [ -n "$parent" ] && [ "$tree" = "$(git rev-parse "$parent^{tree}")" ]; then return; fi
    commit=$(git -c user.name=kernrepro -c user.email=kernrepro@localhost \
        commit-tree ${parent:+-p "$parent"} -m "Add results" "$tree") || return
    git push --quiet "$remote" "$commit:$branch"
)

publish() {
    local kept='' parent
    if [ $# = 0 ]; then set -- "$out/results"; fi
    for _ in 1 2 3; do # another pipeline may push in between
        fetch_history
        section "Runs handed in" merge --results "$out/history" "$@" >"$out/runs.md"
        if [ -z "$(find "$out/history" -name '*.jsonl' -print -quit)" ]; then die "there are no results in $*, and no history yet"; fi
        if push_history; then kept=yes && break; fi
    done
    {
        if [ -z "$kept" ]; then printf '**These results could not be pushed to the history.**\n\n'; fi
        section "What changed" diff --results "$out/history"
        cat "$out/runs.md"
        section "Status" status --results "$out/history" --stale-after 1
    } >"$out/summary.md"
    show_summary
    kernrepro dashboard --results "$out/history" --stale-after 1 --out "$out/site"
    [ -n "$kept" ] || die "the history could not be pushed: give this job write access to $branch"
}

case ${1:-} in
run | publish)
    command -v kernrepro >/dev/null || die "kernrepro is not installed in .venv or on PATH"
    mkdir -p "$out"
    "$@"
    ;;
*) die "usage: nightly.sh run [kernrepro run's options] | publish [FOLDER...]" ;;
esac
