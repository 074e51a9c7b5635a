"""How an RSU, the signer or the SDX can let us down. No text here holds a password, a key or a peer's own words."""


class DeliveryError(Exception):
    """Trying again will not help."""


class UnavailableError(DeliveryError):
    """Trying again may help."""


class NoAnswerError(UnavailableError):
    """An RSU was silent for every try."""


class RowError(DeliveryError):
    """An RSU answered with an SNMP error status."""
