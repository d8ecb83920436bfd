"""Patients: their scores, their lesions and the atlas."""
