"""Reading config files, in every host's dialect, into one frozen `Config`. Start at `loading`."""
