# shellcheck shell=bash
# The programs list their own verbs and flags, so this never goes out of date.
_weft() {
  local words
  words=$("$1" --words "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _weft weftctl weftd
