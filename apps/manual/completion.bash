# shellcheck shell=bash
# Completes the commands, options and choices of Skua's programs, from their own --help.

_skua_complete() {
  local program=${1/#\~\//$HOME/} word=$2 previous=$3 help commands value offers=
  help=$("$program" --help 2>/dev/null) || return
  commands=$(sed -n '/^Commands:/,/^$/s/^  \([a-z0-9]*\) .*/\1/p' <<<"$help")
  if ((COMP_CWORD > 1)); then
    # skua-info needs no command.
    if grep -Fqx -- "${COMP_WORDS[1]}" <<<"$commands"; then
      help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null) || return
    fi
    commands=
  fi

  # Bash makes three words of --name=value.
  [[ $word == = ]] && word=
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  # And of NAME=PATH, after its option.
  if [[ ${COMP_WORDS[*]:0:COMP_CWORD+1} =~ \ --volume\ (=\ )?[^\ ]+\ =(\ [^\ ]+)?$ ]]; then
    compopt -o default 2>/dev/null || true
    COMPREPLY=()
    return
  fi
  value=$(awk -v option="$previous" '/^  --/ && $1 == option && /^  [^ ]+ [^ ]/ { print $2 }' <<<"$help")
  if [[ $value == FILE || $value == PATH ]] ||
    [[ -z $value && $word != -* && ${help%%$'\n'*} == *FILE* ]]; then
    compopt -o default 2>/dev/null
  elif [[ $value == *'|'*,... ]]; then
    value=${value%,...}
    offers=$(compgen -P "${word%"${word##*,}"}" -W "${value//|/ }")
  elif [[ $value == *'|'* ]]; then
    offers=${value//|/ }
  elif [[ -z $value ]]; then
    offers="$commands $(sed -n 's/^  \(-h,\)\?\(--[a-z0-9-]*\).*/\2/p' <<<"$help")"
  fi
  mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")
}

complete -F _skua_complete skua-perf skua-info skua-blk
