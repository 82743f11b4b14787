# See docs/install.md. Without systemd's macros, as on Debian, these stand in.
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}
%{!?_sysusersdir:%global _sysusersdir /usr/lib/sysusers.d}
# The preload library is private, and only Pacemaker's agent needs Python.
%global __provides_exclude_from ^%{_prefix}/lib/smwarden/
%global __requires_exclude_from ^%{_prefix}/lib/ocf/
%global settings prefix=%{_prefix} sbindir=%{_sbindir} unitdir=%{_unitdir} WERROR=

Name:           smwarden
Version:        0.1.0
Release:        1%{?dist}
Summary:        Supervisor that fails OpenSM over between InfiniBand SM nodes
License:        BSD-2-Clause
Source0:        smwarden-%{version}.tar.gz

BuildRequires:  gcc make python3 systemd-rpm-macros
BuildRequires:  pkgconfig(gnutls) pkgconfig(hogweed) pkgconfig(jansson) pkgconfig(libcurl) >= 7.87
BuildRequires:  pkgconfig(libibmad) pkgconfig(libibnetdisc) pkgconfig(libibumad)
BuildRequires:  pkgconfig(libibverbs) pkgconfig(libmicrohttpd) pkgconfig(libsystemd)
BuildRequires:  pkgconfig(yaml-0.1) pkgconfig(zlib)
Recommends:     logrotate opensm

%description
smwarden keeps an InfiniBand subnet managed by exactly one healthy OpenSM, and
moves that role without changing LIDs, partitions or working routes. This
package is for the SM nodes. Installing it starts nothing.

%package agent
Summary:        Traffic classes for jobs on InfiniBand and RoCE hosts
Requires(post): systemd

%description agent
The agent receives signed QoS documents from smwarden and gives each job the
service level of its class. This package is for compute hosts, and includes
hooks for Slurm. Installing it starts nothing.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build programs %{settings}

%install
%make_install %{settings}
install -D -m 644 -t %{buildroot}%{_datadir}/licenses/smwarden COPYING
install -D -m 644 -t %{buildroot}%{_datadir}/licenses/smwarden-agent COPYING

# Neither a stop nor a restart touches OpenSM.
%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop 'smwardend@*.service' || :
    systemctl --no-reload disable smwardend@.service || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart 'smwardend@*.service' || :
fi

%post agent
systemd-sysusers smwarden-agent.conf || :

%preun agent
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl --no-reload disable --now smwarden-agent.service smwarden-slurm-sync.timer || :
fi

%postun agent
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart smwarden-agent.service || :
fi

%files
%license %{_datadir}/licenses/smwarden
%doc %{_datadir}/doc/smwarden
%dir %{_sysconfdir}/smwarden
%config(noreplace) %{_sysconfdir}/logrotate.d/smwarden
%{_bindir}/smwarden
%{_sbindir}/smwardend
%{_unitdir}/smwardend@.service
%{_prefix}/lib/ocf/resource.d/smwarden
%{_datadir}/bash-completion/completions/smwarden.bash
%{_mandir}/man1/smwarden.1*
%{_mandir}/man5/smwarden.yaml.5*
%{_mandir}/man7/ocf_smwarden_smwarden.7*
%{_mandir}/man8/smwardend.8*

%files agent
%license %{_datadir}/licenses/smwarden-agent
%dir %{_sysconfdir}/smwarden
%config(noreplace) %{_sysconfdir}/smwarden/agent.env
%config(noreplace) %{_sysconfdir}/smwarden/slurm
%{_bindir}/smwarden-agent
%{_prefix}/lib/smwarden
%{_prefix}/libexec/smwarden
%{_unitdir}/smwarden-*
%{_sysusersdir}/smwarden-agent.conf
%{_datadir}/bash-completion/completions/smwarden-agent.bash
%{_mandir}/man8/smwarden-agent.8*
