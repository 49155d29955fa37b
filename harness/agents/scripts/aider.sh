# aider. With a table of models in its cache, it does not download one.
mkdir -p "$HOME/.aider/caches"
echo '{"none": {}}' >"$HOME/.aider/caches/model_prices_and_context_window.json"
# For a model that it does not know, it sends a temperature, which current ones refuse.
case $PROOFMILL_MODEL in
anthropic/claude-*) parameters='{temperature: null, max_tokens: 32000}' format=diff ;;
openai/gpt-*) parameters='{temperature: null}' format=diff ;;
*) parameters='{}' format= ;;
esac
echo "- {name: aider/extra_params, extra_params: $parameters}" >"$HOME/.aider.model.settings.yml"
# It runs no commands, and can write only to a file that it is given or that the model names.
if [ "$PROOFMILL_ROLE" != generator ]; then set -- --file "$PROOFMILL_ANSWER" "$@"; fi
if [ ! -d .git ]; then set -- --no-git "$@"; fi
BROWSER=true exec aider --message-file "$PROOFMILL_PROMPT" --model "$PROOFMILL_MODEL" \
  --weak-model "$PROOFMILL_MODEL" ${format:+--edit-format "$format"} --map-tokens 2048 \
  --yes-always --no-auto-commits --no-dirty-commits --no-gitignore --no-pretty --no-fancy-input \
  --no-analytics --no-check-update --no-show-release-notes --no-show-model-warnings \
  --no-detect-urls --disable-playwright --no-suggest-shell-commands --no-auto-lint \
  --input-history-file "$HOME/input" --chat-history-file "$HOME/chat.md" "$@"
