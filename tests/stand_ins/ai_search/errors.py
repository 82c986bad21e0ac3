"""Refusals, in the service's error shape."""


class ServiceError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": {"code": code, "message": message}}


def bad_request(message: str, code: str = "InvalidRequestParameter") -> ServiceError:
    return ServiceError(400, code, message)


def invalid_request(details: str) -> ServiceError:
    """The body does not fit the operation's model."""
    return bad_request(f"The request is invalid. Details: {details}", code="")


def invalid_expression(details: str) -> ServiceError:
    """An OData expression (filter, select or orderby) is wrong."""
    return bad_request(f"Invalid expression: {details}", code="")


def not_modelled(feature: str) -> ServiceError:
    """The real service has this feature; ignoring it would let a test pass by accident."""
    return bad_request(f"The stand-in does not model {feature}.", code="NotModelled")
