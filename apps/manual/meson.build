# The man pages and the shell's completions are made from each command's --help, so cannot go stale.
commands = [
  [skua_perf, '', 'measure and stress Skua, a libfabric provider or a network'],
  [skua_perf, 'serve', 'answer generators of messages and packets'],
  [skua_perf, 'latency', 'measure round trips, one at a time'],
  [skua_perf, 'rate', 'measure the message rate'],
  [skua_perf, 'bandwidth', 'measure the bandwidth'],
  [skua_perf, 'load', 'offer messages at a set rate'],
  [skua_perf, 'packets', 'send plain frames at a set rate, and count their loss'],
  [skua_perf, 'rfc2544', 'run the benchmarks of RFC 2544'],
  [skua_perf, 'qualify', 'check two hosts and their NICs, and say what to cure'],
  [skua_perf, 'report', 'turn result files into a page or CSV, and compare two'],
  [skua_info, '', 'check a machine, and look inside programs that use Skua'],
  [skua_info, 'keygen', 'make a key file, or add a key to one'],
  [skua_info, 'keys', 'list the ids of the keys in a file'],
]
if blk_found
  commands += [
    [blk_programs[0], '', 'a block target on Skua'],
    [blk_programs[0], 'serve', 'export files, block devices and RAM'],
    [blk_programs[0], 'list', 'list the volumes of a block target'],
    [blk_programs[0], 'bench', 'measure a block target'],
  ]
endif

help2man = find_program('help2man', required: false)
man_pages = []
foreach command : commands
  program = command[0].name()
  if command[1] == ''
    install_data('completion.bash', rename: program,
      install_dir: get_option('datadir') / 'bash-completion/completions')
  endif
  if help2man.found() and not meson.is_cross_build()
    page = '-'.join([program, command[1]]).strip('-')
    man_pages += custom_target(page + '.1', output: page + '.1', capture: true,
      command: [find_program('make-page'), command[0], command[1], command[2]],
      depend_files: 'sections.h2m', install: true, install_dir: get_option('mandir') / 'man1')
  endif
endforeach
if man_pages.length() == 0
  summary('man pages', 'skipped: needs help2man and a native build', section: 'Programs')
endif
