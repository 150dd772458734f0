# shellcheck shell=bash
# Completion for tuned, tuned-runner, tuned-cache and apply-best. Commands and options come from --help.

_tensor_tuned_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_tensor_tuned() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s || return
    local program=${1/#\~/$HOME} typed=${words[*]:1:cword-1} line command=() next=()
    while read -r line; do
        [[ "$typed " == "$line "* ]] && read -r -a command <<<"$line"
        [[ $line == "${typed:+$typed }"* ]] && line=${line#"${typed:+$typed }"} && next+=("${line%% *}")
    done < <("$program" --help 2>/dev/null | sed -n 's/^  tuned[-a-z]* \([a-z ]*[a-z]\)  .*/\1/p')

    case $prev in
    --target) _tensor_tuned_offer 'native llvm-avx512 llvm-avx2 llvm-neon' && _filedir json ;;
    --search) _tensor_tuned_offer 'default quick thorough' && _filedir json ;;
    --precision) _tensor_tuned_offer 'f32 bf16' ;;
    --as) _tensor_tuned_offer 'te schedule loops ir llvm asm' ;;
    --output-dir) _filedir -d ;;
    *)
        if [[ $cur == -* ]]; then
            _tensor_tuned_offer "$("$program" "${command[@]}" --help 2>/dev/null | sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p')"
        else
            _tensor_tuned_offer "${next[*]}"
            _filedir
        fi
        ;;
    esac
}

complete -F _tensor_tuned tuned tensor-tuned tuned-runner tuned-cache apply-best
