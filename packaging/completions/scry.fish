# Completes scry and scry-server. The options come from --help, so they are always the installed ones.
function __scry_options
    command (commandline -opc)[1] --help | string replace -rf '^  (-.*?)(  .*)?$' '$1' |
        string match -ra -- '(?<!\S)--?[[:alpha:]][[:alnum:]-]*'
end
complete -c scry -c scry-server -n 'string match -q -- "-*" (commandline -ct)' -a '(__scry_options)'
