"""What any stage needs of the machine: files, threads, and notes and progress bars."""
