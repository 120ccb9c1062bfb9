"""Authorization types: roles, project scopes, callers and API tokens."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, field_validator, model_validator

from rickhouse.domain.fields import Name
from rickhouse.domain.timestamps import get_current_time

# In ascending order of privilege. Each role includes the permissions of the preceding ones.
Role = Literal["read", "write", "admin"]
# The request header with a JSON `Scope` that further restricts the token's scope.
SCOPE_HEADER = "Rickhouse-Scope"
# The request header with the percent-encoded interface name to record in entry history.
VIA_HEADER = "Rickhouse-Via"


class Scope(BaseModel, frozen=True, extra="forbid"):
    """The projects that a caller can access, or None for all. "" represents entries with no project."""

    projects: tuple[Name, ...] | None = None
    # Assigned to a new entry that specifies no project.
    default_project: Name | None = None

    @field_validator("projects")
    @classmethod
    def _deduplicate_projects(cls, projects: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return projects and tuple(dict.fromkeys(projects))

    @property
    def is_limited(self) -> bool:
        return self.projects is not None

    def includes_project(self, project: str | None) -> bool:
        return self.projects is None or (project or "") in self.projects

    def format_projects(self) -> str:
        if self.projects is None:
            return "all projects"
        return ", ".join(project or "(no project)" for project in self.projects)

    def merge_with(self, other: Scope) -> Scope:
        """Return the union of both scopes' projects."""
        if self.projects is None or other.projects is None:
            return Scope()
        return Scope(projects=self.projects + other.projects)

    def restrict_to(self, requested: Self) -> Self:
        """Return the intersection with `requested`, whose `default_project` takes precedence."""
        projects = self.projects
        if requested.projects is not None:
            projects = tuple(filter(self.includes_project, requested.projects))
        return type(self)(
            projects=projects, default_project=requested.default_project or self.default_project
        )


@dataclass(frozen=True)
class Caller:
    """The identity and permissions that a request runs with."""

    name: str = ""
    role: Role = "admin"
    scope: Scope = field(default_factory=Scope)
    # Roles above `role` that the caller has on only part of `scope`, lowest first. See `assume_role`.
    higher_roles: tuple[tuple[Role, Scope], ...] = ()

    def has_role(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)

    def assume_role(self, required_role: Role) -> Caller:
        """Return the caller limited to the projects on which it has `required_role`, if there are any."""
        if self.has_role(required_role):
            return self
        for index, (role, scope) in enumerate(self.higher_roles):
            candidate = Caller(self.name, role, scope, self.higher_roles[index + 1 :])
            if candidate.has_role(required_role):
                return candidate
        return self

    def restrict_to(self, requested: Scope) -> Caller:
        restricted_roles = [(role, scope.restrict_to(requested)) for role, scope in self.higher_roles]
        higher_roles = tuple((role, scope) for role, scope in restricted_roles if scope.projects)
        return replace(self, scope=self.scope.restrict_to(requested), higher_roles=higher_roles)


class Token(BaseModel, frozen=True, defer_build=True):
    """A stored API token. `digest` is the hash of the secret, which is not stored."""

    digest: str
    name: str
    role: Role
    created_at: datetime
    scope: Scope = Scope()
    expires_at: datetime | None = None

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, fields: Any) -> Any:
        """Convert format 1's `can_write` to a role. Such a token could also erase and reindex."""
        if "can_write" not in fields:
            return fields
        return {"role": "admin" if fields["can_write"] else "read"} | fields

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= get_current_time()
