# Claude Code. It is asked for no permissions, since it runs in a sandbox already.
exec claude --print --dangerously-skip-permissions --no-session-persistence --strict-mcp-config \
  ${PROOFMILL_MODEL:+--model "$PROOFMILL_MODEL"} "$@" <"$PROOFMILL_PROMPT"
