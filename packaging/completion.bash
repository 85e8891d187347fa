# The build puts _zenscope_describe before this. For a command, it sets `operand` and fills
# `options` with the kind of argument that each one takes.

_zenscope_offer() {
    local kind=$1 word=$2
    case $kind in
    words*) mapfile -t COMPREPLY < <(compgen -W "${kind#words }" -- "$word") ;;
    option) _zenscope_offer "words ${!options[*]}" "${word:---}" ;;
    pid) _zenscope_offer "words $(cd /proc && echo [0-9]*)" "$word" ;;
    file) compopt -o default 2>/dev/null ;;
    dir) compopt -o dirnames 2>/dev/null ;;
    command)
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -c -- "$word")
        ;;
    esac
    return 0
}

_zenscope() {
    local commands operand= pending= ended= word=${COMP_WORDS[COMP_CWORD]} i
    local -A options=()
    COMPREPLY=()
    _zenscope_describe "${COMP_WORDS[1]}"
    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
        _zenscope_offer "words $commands --help --version" "$word"
        return
    fi

    for ((i = 2; i < COMP_CWORD; i++)); do
        local earlier=${COMP_WORDS[i]}
        # Bash splits --view=calls and cycles:u into three words each.
        if [[ $earlier == [=:] ]]; then
            pending=${pending:-any}
        elif [[ $pending ]]; then
            pending=
        elif [[ ! $ended && $earlier == -- ]]; then
            ended=1
        elif [[ ! $ended && $earlier == -?* ]]; then
            pending=${options[$earlier]-}
        elif [[ $operand == command ]]; then
            _zenscope_offer file "$word"
            return
        fi
    done

    if [[ $pending ]]; then
        _zenscope_offer "$pending" "${word#=}"
    elif [[ ! $ended && $word == -* ]]; then
        _zenscope_offer option "$word"
    else
        _zenscope_offer "$operand" "$word"
    fi
}

complete -F _zenscope zenscope
