"""What users write today. None of it imports uavscenes."""
