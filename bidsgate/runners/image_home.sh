# Run in an Apptainer image, whose HOME is an empty folder: fills that with links to what the image
# keeps in its own. Small files are copied, since locks and settings are written to.
own=$(
  unset HOME
  for file in /.singularity.d/env/[19]0-*.sh; do . "$file" >/dev/null 2>&1; done
  echo "${HOME:-}"
)
if [ -n "$own" ]; then set -- "$own"; else set -- /root /home/*; fi
for folder; do
  [ "$folder" != / ] && cd "$folder" 2>/dev/null || continue
  cp -Rs "$folder/." "$HOME" 2>/dev/null
  chmod -R u+rwX "$HOME"
  find . -type f -size -16 -exec cp --parents --remove-destination -t "$HOME" {} + 2>/dev/null
done
true
