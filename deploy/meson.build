# What is installed beside the programs. Debian's unrelated `tuned` has folders of that name, so ours are
# `tensor-tuned`.
data = get_option('datadir')
manual = data / 'doc/tensor-tuned'

foreach name, program : programs
  install_data('bash/tuned.bash', rename: name, install_dir: data / 'bash-completion/completions')
  if meson.can_run_host_binaries()
    custom_target(
      output: name + '.1',
      command: [find_program('../scripts/reference'), 'man', program],
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man1',
    )
  endif
endforeach

if runner_only
  subdir_done()
endif

install_symlink('tensor-tuned', pointing_to: 'tuned', install_dir: get_option('bindir'))
install_symlink('tensor-tuned', pointing_to: 'tuned', install_dir: data / 'bash-completion/completions')
install_symlink('tensor-tuned.1', pointing_to: 'tuned.1', install_dir: get_option('mandir') / 'man1')
install_data('../cmake/TensorTunedConfig.cmake', install_dir: data / 'cmake/TensorTuned')
install_data('../README.md', install_dir: manual)
install_subdir('../docs', install_dir: manual)
install_subdir('../examples', install_dir: manual, exclude_directories: '__pycache__')
install_subdir('../configs', install_dir: manual)
install_subdir('systemd', install_dir: manual / 'deploy')
