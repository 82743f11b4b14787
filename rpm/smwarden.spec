# See docs/guide/install.md. Without systemd's macros, as on Debian, these stand in.
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}
%{!?_sysusersdir:%global _sysusersdir /usr/lib/sysusers.d}
%bcond_without plugin
%bcond_without spank
# The libraries in lib/smwarden are private, and only Pacemaker's agent needs Python.
%global __provides_exclude_from ^%{_prefix}/lib/smwarden/
%global __requires_exclude_from ^%{_prefix}/lib/ocf/
%global settings prefix=%{_prefix} sbindir=%{_sbindir} libdir=%{_libdir} unitdir=%{_unitdir}
# What the two plugins are built for, from the headers. They are 0 while those are not installed.
%global opensm_version %(sed -n 's/.*OSM_VERSION "OpenSM \\([^"-]*\\).*/\\1/p' \\\
    %{_includedir}/infiniband/opensm/osm_version.h 2>/dev/null | grep . || echo 0)
%global slurm_release %(number=$(sed -n 's/^.define SLURM_VERSION_NUMBER //p' \\\
    %{_includedir}/slurm/*.h 2>/dev/null | grep . || echo 0); \\\
    printf '%%d.%%02d' $((number / 65536)) $((number / 256 %% 256)))

Name:           smwarden
Version:        0.2.0
Release:        1%{?dist}
Summary:        Supervisor that fails OpenSM over between InfiniBand SM nodes
License:        BSD-2-Clause
Source0:        smwarden-%{version}.tar.gz

BuildRequires:  gcc make python3 >= 3.9 systemd-rpm-macros gmp-devel
BuildRequires:  pkgconfig(gnutls) pkgconfig(hogweed) pkgconfig(libibverbs)
BuildRequires:  pkgconfig(libibmad) pkgconfig(libibumad)
BuildRequires:  pkgconfig(libcurl) >= 7.66 pkgconfig(libsystemd) >= 243
BuildRequires:  pkgconfig(libmicrohttpd) >= 0.9.71 pkgconfig(jansson) >= 2.13
BuildRequires:  pkgconfig(yaml-0.1) pkgconfig(zlib)
%{?with_plugin:BuildRequires: opensm-devel}
%{?with_spank:BuildRequires: slurm-devel}
Requires:       smwarden-cli%{?_isa} = %{version}-%{release}
Recommends:     infiniband-diags logrotate opensm

%description
smwarden keeps an InfiniBand subnet managed by exactly one healthy OpenSM, and
moves that role without changing LIDs, partitions or working routes. This
package is for the SM nodes. Installing it starts nothing.

%package cli
Summary:        Command-line tool of the OpenSM supervisor smwarden

%description cli
It shows and controls a supervised InfiniBand subnet from any host, reports
Slurm's jobs, and exports the topology for schedulers.

%package opensm-plugin
Summary:        OpenSM plugin that keeps routes and shortens smwarden's takeover
Requires:       opensm = %{opensm_version}

%description opensm-plugin
It keeps routes in place when hosts reboot, and lets a new master answer hosts
before it has rewritten every switch. smwarden has OpenSM load it unless
opensm.keep_routes is off.

%package agent
Summary:        Traffic classes for jobs on InfiniBand and RoCE hosts
Requires(post): systemd

%description agent
The agent receives signed QoS documents from smwarden and gives each job the
service level of its class. This package is for compute hosts, and includes
hooks for Slurm. Installing it starts nothing.

%package spank
Summary:        Slurm plugin that gives each job its smwarden traffic class
Requires:       smwarden-agent%{?_isa} = %{version}-%{release}
Conflicts:      slurm < %{slurm_release}, slurm > %{slurm_release}.999

%description spank
It sets a job's variables from outside any container. It does nothing until
plugstack.conf names it.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build programs %{?with_plugin:plugin} %{?with_spank:spank} %{settings}

%install
%make_install %{?with_plugin:install-plugin} %{?with_spank:install-spank} %{settings}
for package in smwarden smwarden-cli smwarden-agent %{?with_plugin:smwarden-opensm-plugin}; do
    install -D -m 644 -t %{buildroot}%{_datadir}/licenses/$package COPYING
done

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
    systemctl --no-reload disable --now smwarden-agent.service smwarden-slurm-sync.timer \
        smwarden-slurm-topology.timer || :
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
%{_sbindir}/smwardend
%{_sbindir}/smwarden-first-run-check
%dir %{_prefix}/lib/smwarden
%{_prefix}/lib/smwarden/libsmwarden-bridge.so
%{_datadir}/smwarden
%{_unitdir}/smwardend@.service
%{_prefix}/lib/ocf/resource.d/smwarden
%{_mandir}/man5/smwarden.yaml.5*
%{_mandir}/man7/ocf_smwarden_smwarden.7*
%{_mandir}/man8/smwardend.8*

%files cli
%license %{_datadir}/licenses/smwarden-cli
%{_bindir}/smwarden
%{_datadir}/bash-completion/completions/smwarden.bash
%{_mandir}/man1/smwarden.1*
%dir %{_prefix}/lib/smwarden
%{_prefix}/lib/smwarden/providers

%if %{with plugin}
%files opensm-plugin
%license %{_datadir}/licenses/smwarden-opensm-plugin
%{_libdir}/libsmwarden-takeover.so
%endif

%if %{with spank}
%files spank
%{_prefix}/lib/smwarden/spank_smwarden.so
%endif

%files agent
%license %{_datadir}/licenses/smwarden-agent
%dir %{_sysconfdir}/smwarden
%config(noreplace) %{_sysconfdir}/smwarden/agent.env
%config(noreplace) %{_sysconfdir}/smwarden/slurm
%{_bindir}/smwarden-agent
%dir %{_prefix}/lib/smwarden
%{_prefix}/lib/smwarden/libsmwarden-sl.so
%{_prefix}/libexec/smwarden
%{_unitdir}/smwarden-*
%{_unitdir}/multi-user.target.wants/smwarden-roce.service
%config(noreplace) %{_sysconfdir}/ssh/*/smwarden.conf
%config(noreplace) %{_sysconfdir}/enroot/mounts.d/50-smwarden.fstab
%{_sysusersdir}/smwarden-agent.conf
%{_datadir}/bash-completion/completions/smwarden-agent.bash
%{_mandir}/man8/smwarden-agent.8*
