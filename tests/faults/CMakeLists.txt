cairn_tests(faults cairn_engine cairn_models cairn_drafting_model)
# For failing_calls.cc. The mangled names are operator new and Step::checkpoint.
foreach(call _Znwm _ZN5cairn4Step10checkpointERKNS_13SequenceStateEm mmap open openat flock write
    pwrite fsync linkat renameat read pread)
  target_link_options(faults_test PRIVATE LINKER:--wrap=${call})
endforeach()
# A sanitizer slows each run, so fewer are made.
set_source_files_properties(fault.cc PROPERTIES
  COMPILE_DEFINITIONS CAIRN_FAULT_STRIDE=$<IF:$<BOOL:${CAIRN_SANITIZE}>,5,1>)
