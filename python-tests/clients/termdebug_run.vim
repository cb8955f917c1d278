" One whole debugging run through Vim's termdebug. It writes "done", or what went wrong, to ./result.
" Usage: DEBUGGER=scry PROGRAM=stock LINE=14 vim -u NONE -N -S termdebug_run.vim stock.cpp

function Terminal(name)
  let [buffer] = filter(term_list(), {_, each -> bufname(each) =~# a:name})
  return join(getbufline(buffer, 1, '$') + map(range(1, term_getsize(buffer)[0]), {_, row -> term_getline(buffer, row)}), "\n")
endfunction

function WaitUntil(test)
  for _ in range(2500)
    if eval(a:test)
      return
    endif
    sleep 20m
  endfor
  throw 'Never ' .. a:test .. "\n" .. Terminal('^!') .. "\n" .. Terminal('communication')
endfunction

function Signs(kind)
  let signs = sign_getplaced(g:source, {'group': '*'})[0].signs
  return map(filter(signs, {_, sign -> sign.name =~# a:kind}), {_, sign -> sign.lnum})
endfunction

function Run()
  let [g:source, g:line, g:termdebugger] = [bufnr(), str2nr($LINE), $DEBUGGER]
  packadd termdebug
  execute 'Termdebug --args' $PROGRAM 'wait'
  Source
  call cursor(g:line, 1)
  Break
  call WaitUntil('Signs("Breakpoint") == [g:line]')
  Run
  call WaitUntil('Signs("PC") == [g:line]')
  Over
  call WaitUntil('Signs("PC") == [g:line + 1]')
  Evaluate stock
  call WaitUntil('Terminal("communication") =~ "std::map with 2"')

  call TermDebugSendCommand('set var prices[0] = 41')
  call TermDebugSendCommand('up')
  call WaitUntil('get(Signs("PC"), 0) > g:line + 5')
  Continue
  call WaitUntil('Terminal("debugged program") =~ "total=42"')
  call WaitUntil('Terminal("^!") =~ "New Thread"')
  Stop
  call WaitUntil('Terminal("^!") =~ "received signal SIGINT"')
  call TermDebugSendCommand('set var *(char *)&released = 1')
  Continue
  call WaitUntil('Terminal("^!") =~ "exited normally"')
endfunction

try
  call Run()
  call writefile(['done'], 'result')
catch
  call writefile(split(v:exception, "\n"), 'result')
endtry
qall!
