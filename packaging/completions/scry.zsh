#compdef scry scry-server
# The options come from --help, so they are always the installed ones.
if [[ $PREFIX == -* ]]; then
    compadd -- $($words[1] --help | grep '^  -' | sed 's/^  //; s/  .*//' | grep -oE -- '(^| )--?[[:alpha:]][[:alnum:]-]*')
else
    _files
fi
