;; One whole debugging run through Emacs's own front end.  -*- lexical-binding: t -*-
;; Usage: COMMAND="scry -i=mi stock" LINE=14 emacs -Q --batch -l gdb_mi_run.el
(require 'gdb-mi)

(defmacro wait-until (test)
  `(let ((end (+ (float-time) 50)))
     (while (not ,test)
       (when (> (float-time) end)
         (error "Never %S after %S" ',test (seq-take gdb-debug-log 12)))
       (accept-process-output nil 0.05))))

(defun shows (kind pattern)
  (with-current-buffer (gdb-get-buffer-create kind)
    (string-match-p pattern (buffer-string))))

(defun type-in (command)
  (gdb-send (get-buffer-process gud-comint-buffer) command))

(defun stopped-at (function line)
  (and (not gud-running) (equal gdb-selected-frame function) (equal gdb-selected-line line)))

(let ((line (string-to-number (getenv "LINE"))))
  (setq gdb-enable-debug t gdb-debug-log-max nil gdb-non-stop-setting nil)
  (gdb (getenv "COMMAND"))
  (wait-until (not gdb-first-prompt))
  (mapc #'gdb-get-buffer-create '(gdb-locals-buffer gdb-stack-buffer gdb-threads-buffer gdb-registers-buffer))
  (type-in (format "break stock.cpp:%d" line))
  (wait-until (shows 'gdb-breakpoints-buffer "in count of .*stock.cpp"))
  (type-in "run wait")
  (wait-until (stopped-at "count" line))
  (gud-call "-exec-next")
  (wait-until (stopped-at "count" (1+ line)))
  (wait-until (shows 'gdb-stack-buffer "in count.*\n.*in main"))
  (wait-until (shows 'gdb-locals-buffer "int +total +1\\b"))
  (wait-until (shows 'gdb-registers-buffer "rip +0x"))

  (type-in "print stock")
  (wait-until (with-current-buffer gud-comint-buffer (string-search "{[\"nails\"] = 30" (buffer-string))))
  (type-in "set var prices[0] = 41")
  (gud-call "-exec-continue")
  (wait-until (shows 'gdb-inferior-io "total=42"))

  (wait-until (with-current-buffer gud-comint-buffer (string-search "New Thread" (buffer-string))))
  (gud-call "-exec-interrupt")
  (wait-until (shows 'gdb-threads-buffer "^ *2 .*stopped"))
  (type-in "set var *(char *)&released = 1")
  (type-in "continue")
  (wait-until (with-current-buffer gud-comint-buffer (string-search "exited normally" (buffer-string))))
  (princ "done\n"))
