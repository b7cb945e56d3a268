%bcond_without check

Name:           rdcp
Version:        1.2.0
Release:        1%{?dist}
Summary:        File copying tool with rsync's command line, over RDMA
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz
Source1:        rdcp-server.sysusers

# On EL9 some of these are in CRB and EPEL.
BuildRequires:  cmake >= 3.20
BuildRequires:  cxxopts-devel
BuildRequires:  fmt-devel
BuildRequires:  gcc-c++
BuildRequires:  json-devel
BuildRequires:  make
BuildRequires:  openssl-devel >= 1:3
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(liburing)
BuildRequires:  pkgconfig(libxxhash)
BuildRequires:  pkgconfig(libzstd)
BuildRequires:  systemd-rpm-macros
BuildRequires:  tomlplusplus-devel
%if %{with check}
BuildRequires:  gtest-devel
%endif
# These two are loaded at run time, and without them rdcp uses TCP.
Recommends:     libibverbs%{?_isa}
Recommends:     librdmacm%{?_isa}
Recommends:     openssh-clients

%description
rdcp copies files and trees locally or between hosts, and checks every byte
that crosses the network. It uses InfiniBand, RoCE or iWARP where both hosts
have it, and TCP otherwise. An interrupted copy is resumed.

It reaches another host through ssh, where this package must be installed too,
or through the daemon in rdcp-server.

%package server
Summary:        Daemon that serves directories to rdcp without ssh
Requires:       %{name}%{?_isa} = %{version}-%{release}
%{?sysusers_requires_compat}
%{?systemd_ordering}

%description server
rdcpd offers named directories to rdcp, for clusters that allow no ssh between
their nodes. Clients prove a shared key over TLS 1.3, and each transfer runs as
an ordinary user, confined to its directory.

The service is not started, and no port is opened, until it is enabled.

%prep
%autosetup

%build
%cmake -DBUILD_TESTING=%{?with_check:ON}%{!?with_check:OFF} \
       -DCMAKE_UNITY_BUILD=ON \
       -DCMAKE_INSTALL_DOCDIR=%{_pkgdocdir}
%cmake_build

%install
%cmake_install
install -D -p -m 644 -t %{buildroot}%{_sysconfdir}/rdcp packaging/etc/*.toml
install -d %{buildroot}%{_sysconfdir}/rdcp/keys
install -D -p -m 644 -t %{buildroot}%{_unitdir} packaging/systemd/rdcpd.service
install -D -p -m 644 %{SOURCE1} %{buildroot}%{_sysusersdir}/rdcp-server.conf

%check
%if %{with check}
%ctest
%endif

%pre server
%sysusers_create_compat %{SOURCE1}

%post server
%systemd_post rdcpd.service

%preun server
%systemd_preun rdcpd.service

%postun server
# A running daemon is left alone, so that no transfer is interrupted.
%systemd_postun rdcpd.service

%files
%license LICENSE
%doc %{_pkgdocdir}
%dir %{_sysconfdir}/rdcp
%config(noreplace) %{_sysconfdir}/rdcp/rdcp.toml
%{_bindir}/rdcp
%{_mandir}/man1/rdcp.1*
%{_mandir}/man5/rdcp.toml.5*
%{_mandir}/man7/rdcp-protocol.7*
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/rdcp
%dir %{_datadir}/zsh
%dir %{_datadir}/zsh/site-functions
%{_datadir}/zsh/site-functions/_rdcp

%files server
%config(noreplace) %{_sysconfdir}/rdcp/rdcpd.toml
%dir %{_sysconfdir}/rdcp/keys
%{_bindir}/rdcpd
%{_unitdir}/rdcpd.service
%{_sysusersdir}/rdcp-server.conf
%{_mandir}/man5/rdcpd.toml.5*
%{_mandir}/man8/rdcpd.8*
%{_datadir}/bash-completion/completions/rdcpd
%{_datadir}/zsh/site-functions/_rdcpd

%changelog
* Tue Dec 29 2026 The rdcp authors <rdcp@maintainers.invalid> - 1.2.0-1
- Make every copy durable and encrypted by default; see CHANGELOG.md

* Sat Dec 26 2026 The rdcp authors <rdcp@maintainers.invalid> - 1.1.0-1
- Package rdcp and rdcp-server
