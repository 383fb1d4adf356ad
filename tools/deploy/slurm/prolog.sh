#!/bin/sh
# Gives each Slurm job a token of its own. In slurm.conf, name it as Prolog, TaskProlog and Epilog.
# Each node needs the coordinator's job-key in /etc/weft/tokens, readable by root alone.
set -eu

token=/run/weft-tokens/$SLURM_JOB_ID
case $SLURM_SCRIPT_CONTEXT in
prolog_slurmd)
  install -d -m 755 /run/weft-tokens
  # A prolog that fails drains the node. Without a token, only a job that uses Weft fails.
  (umask 077 && /opt/weft/bin/weftctl token "$SLURM_JOB_ID" >"$token") || exit 0
  chown "$SLURM_JOB_UID" "$token"
  ;;
prolog_task) [ -n "${WEFT_TOKEN_FILE:-}" ] || echo "export WEFT_TOKEN_FILE=$token" ;;
epilog_slurmd) rm -f "$token" ;;
esac
