"""The autograder. It is copied into the stencil and into Gradescope's archive, so it stands alone.

It imports nothing else of `captioner`, and runs on Python 3.10 with TensorFlow 2.15 as well as on Keras 3.
Only `course.py`, `stand_ins.py`, `grader.py` and `checks/` import TensorFlow, in the submission's process.
"""
