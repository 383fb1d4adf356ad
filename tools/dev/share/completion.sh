# shellcheck shell=bash
# The programs list their own verbs and flags, so this never goes out of date.
_weft() {
  local words i
  # What follows `--` is another program's: its name, then files.
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    COMPREPLY=()
    if ((i + 1 == COMP_CWORD)); then mapfile -t COMPREPLY < <(compgen -c -- "$2"); fi
    return
  done
  words=$("$1" --words "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _weft weftctl weftd
