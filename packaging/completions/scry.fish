# Completes scry and scry-server. The options come from --help, so they are always the installed ones.
function __scry_options
    set -l program (commandline -opc)[1]
    $program --help | string replace -rf '^  (-.*?)(  .*)?$' '$1' |
        string match -ra -- '(?<!\S)--?[[:alpha:]][[:alnum:]-]*'
end
complete -c scry -c scry-server -n 'string match -q -- "-*" (commandline -ct)' -a '(__scry_options)'
