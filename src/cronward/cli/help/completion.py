"""`cronward completion`. Each shell's script only asks cronward, so it never needs to be installed again."""

from cronward.cli.arguments import Parser
from cronward.cli.help.suggestions import split_line, suggest

_BASH = r"""
_cronward() {
    local line=${COMP_LINE:0:COMP_POINT} kind word
    # bash replaces only what follows a : or an =, and a job's name may hold a colon.
    local kept=${line##*[[:space:]=\'\"]}
    kept=${kept%"$2"}
    COMPREPLY=()
    {
        read -r kind
        while IFS=$'\t' read -r word _; do COMPREPLY+=("${word#"$kept"}"); done
    } < <("${1/#\~/$HOME}" completion --suggest="$line" 2> /dev/null)
    case $kind in
        files) compopt -o default ;;
        directories) compopt -o dirnames ;;
        programs) mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
    esac
}
complete -F _cronward cronward
"""

_ZSH = r"""
#compdef cronward
_cronward() {
    local line="${words[1,CURRENT-1]} ${QIPREFIX}${PREFIX}"
    local -a answer=("${(@f)$(${~words[1]} completion --suggest="$line" 2> /dev/null)}")
    local -a described=("${(@)${(@)answer[2,-1]//:/\\:}/$'\t'/:}")
    compset -P 1 '--*='
    case $answer[1] in
        files) _files ;;
        directories) _files -/ ;;
        programs) _command_names -e ;;
        words) _describe cronward described ;;
    esac
}
# From a folder of $fpath this file is itself the function; otherwise it is being sourced.
if [[ $funcstack[1] == _cronward ]]; then _cronward "$@"; else compdef _cronward cronward; fi
"""

_FISH = r"""
function __cronward_suggest
    set -l program (commandline -opc)[1]
    set -l answer ($program completion --suggest=(commandline -pc | string collect) 2> /dev/null)
    set -l flag (commandline -tc | string match -r -- '^--[^=]*=')
    set -l word (commandline -tc | string replace -r -- '^--[^=]*=' '')
    switch "$answer[1]"
        case files
            __fish_complete_path $word
        case directories
            __fish_complete_directories "$word" ''
        case programs
            __fish_complete_command
        case words
            string join \n -- $answer[2..]
    end | string replace -r -- '^' "$flag"
end
complete -c cronward -f -a '(__cronward_suggest)'
"""

SCRIPTS = {"bash": _BASH, "zsh": _ZSH, "fish": _FISH}
_SAVE_AS = "sudo install -D -m 644 /dev/stdin"


def parser() -> Parser:
    result = Parser(
        "completion",
        [
            f"cronward completion bash | {_SAVE_AS} /usr/local/share/bash-completion/completions/cronward",
            f"cronward completion zsh | {_SAVE_AS} /usr/local/share/zsh/site-functions/_cronward",
            f"cronward completion fish | {_SAVE_AS} /etc/fish/completions/cronward.fish",
            "source <(cronward completion bash)    # for this shell only",
        ],
        "It completes commands, options, their values, and the names of your jobs.",
    )
    result.add_argument("shell", metavar="SHELL", nargs="?", choices=list(SCRIPTS), help="one of: %(choices)s")
    result.add_argument(
        "--suggest",
        metavar="LINE",
        type=str,
        help="what the scripts call: print what may come next on this line, as words, files, directories or programs,"
        " and then the words",
    )
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    if arguments.suggest is not None:
        kind, words = suggest(split_line(arguments.suggest)[1:])
        print(kind, *(f"{word}\t{text}".rstrip() for word, text in words.items()), sep="\n")
    elif arguments.shell:
        print(SCRIPTS[arguments.shell].strip())
    else:
        parser().error(f"Name a shell: {', '.join(SCRIPTS)}")
    return 0
