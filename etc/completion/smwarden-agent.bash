#!/bin/bash
# Completion for smwarden-agent. Its options are read from its own help.

_smwarden_agent() {
    local cur=${COMP_WORDS[COMP_CWORD]} words=''
    case $COMP_CWORD:${COMP_WORDS[COMP_CWORD - 1]}:$cur in
    *:*:-*) words=$("${COMP_WORDS[0]}" --help 2>&1 | grep -o -- '--[a-z][a-z-]*') ;;
    1:*) words='serve env run status roce' ;;
    2:roce:*) words='check apply restore switch' ;;
    *:--format:*) words='shell slurm plain' ;;
    *:--tool:*) words='dcb mlnx_qos none' ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$cur" | sort -u)
}

complete -o default -F _smwarden_agent smwarden-agent
