# Every feature of Ansible's YAML inventory.
all:
  vars:
    ansible_user: everyone
    ansible_port: 22
    install_path: /opt/all
    ntp_servers: [a, b]
  hosts:
    login.example.com:
  children:
    training:
      vars: &training
        <<: {ansible_user: trainer}
        ansible_port: 2000
      children:
        a2:
          hosts:
            npu[01:02]:
            "spare:2200":
              ansible_host: 192.0.2.9
              ansible_become: yes
        a3:
          vars:
            <<: *training
            install_path: "/opt/a 3"
          hosts: big0
urgent:
  vars: {ansible_group_priority: 5, install_path: !unsafe /opt/urgent}
  hosts:
    npu01:
      ansible_user: first
      ansible_port: "2022"
