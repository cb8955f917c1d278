# Completes scry and scry-server. The options come from --help, so they are always the installed ones.
_scry() {
    if [[ $2 == -* ]]; then
        local options
        options=$("$1" --help | grep '^  -' | sed 's/^  //; s/  .*//' | grep -oE -- '(^| )--?[[:alpha:]][[:alnum:]-]*')
        mapfile -t COMPREPLY < <(compgen -W "$options" -- "$2")
    fi
}
complete -o default -F _scry scry scry-server
