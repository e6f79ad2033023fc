"""Decides what a job's owner is told, in Events and in marks: Usher's labels and annotations on the job.

Start at `marks.publish`, with which most reconciles end.
"""
