# shellcheck shell=sh disable=SC2034,SC2154 # A test checks the script whole, as it ships.
# The other vendors: config.ini, and operator conflicts.

trim_whitespace() {
    set -- "${1#"${1%%[![:space:]]*}"}"
    printf %s "${1%"${1##*[![:space:]]}"}"
}

# Prints the vendors in config.ini, each followed by a comma. Fails on a line that a rewrite would lose.
list_registered_vendors() {
    [ -e "$vendors/config.ini" ] || return 0
    text=$(tr '\r\0"' '\n? ' <"$vendors/config.ini") || return 1
    printf '%s\n' "${text#"$(printf '\357\273\277')"}" | while IFS= read -r line; do
        line=$(trim_whitespace "${line%%#*}")
        case $(trim_whitespace "${line%%=*}" | tr '[:upper:]' '[:lower:]'):$line in
        :) ;;
        load_priority:*=*) printf '%s,' "${line#*=}" ;;
        *) fail "$vendors/config.ini cannot be rewritten without loss
  its line \"$line\" is not \`load_priority=a,b\`; correct or remove it" ;;
        esac
    done
}

# One line with no blanks, comments or carriage return is the only form that all of CANN's parsers accept.
set_highest_priority() {
    list=$vendor
    remainder=$(list_registered_vendors)
    while [ -n "$remainder" ]; do
        entry=$(trim_whitespace "${remainder%%,*}") remainder=${remainder#*,}
        case ,$list,, in *",$entry,"*) ;; *) list=$list,$entry ;; esac
    done
    printf 'load_priority=%s\n' "$list" >"$vendors/.config.ini.new"
    sync "$vendors/.config.ini.new" 2>/dev/null || sync
    mv -fT "$vendors/.config.ini.new" "$vendors/config.ini"
}

# Prints the operators that have kernels in the tree $1.
list_operators() {
    for directory in "$1"/op_impl/ai_core/tbe/kernel/*/*/; do
        for object in "$directory"*.o; do
            if [ -f "$object" ]; then object=${object##*/} && printf '%s\n' "${object%%_*}"; fi
            break
        done
    done | sort -u
}

report_operator_changes() {
    current_operators=$newline$(list_operators "$target")$newline
    for operator in $previous_operators; do
        case $current_operators in
        *"$newline$operator$newline"*) ;;
        *) warn "This version drops the operator $operator" ;;
        esac
    done
    # The loaders' order. If this vendor is not in it, its set_env.bash will prepend it.
    search_order=${ASCEND_CUSTOM_OPP_PATH:-}:
    remainder=$(list_registered_vendors 2>/dev/null) || remainder=
    while [ -n "$remainder" ]; do
        search_order=$search_order$vendors/$(trim_whitespace "${remainder%%,*}"): remainder=${remainder#*,}
    done
    case :$search_order in *":$target:"*) ;; *) search_order=$target:$search_order ;; esac
    for other_directory in "$vendors"/*; do search_order=$search_order$other_directory:; done
    effective_vendor='' visited_directories=:
    while [ -n "$search_order" ]; do
        other_directory=${search_order%%:*} search_order=${search_order#*:}
        case $visited_directories: in
        *":$other_directory:"*) continue ;;
        *) visited_directories=$visited_directories$other_directory: ;;
        esac
        [ "$other_directory" != "$target" ] || { effective_vendor=$vendor && continue; }
        for operator in $(list_operators "$other_directory"); do
            case $current_operators in *"$newline$operator$newline"*)
                warn "${other_directory##*/} also has $operator; ${effective_vendor:-${other_directory##*/}} wins"
                ;;
            esac
        done
    done
}
