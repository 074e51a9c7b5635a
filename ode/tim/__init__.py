"""Outbound TIM: from a REST request to what each RSU and the SDX must receive. No I/O and no wall clock."""
